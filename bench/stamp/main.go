// Stamp is a job that lasts as long as its argument says, and prints when it began and ended.
package main

import (
	"fmt"
	"log"
	"os"
	"time"
)

func main() {
	began := time.Now()
	length, err := time.ParseDuration(os.Args[len(os.Args)-1])
	if err != nil {
		log.Fatal(err)
	}
	time.Sleep(length)
	fmt.Println(began.UnixNano(), time.Now().UnixNano())
}
