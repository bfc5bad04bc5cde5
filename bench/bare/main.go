// Bare is the least that a locking command on rlock's dependencies can do:
// take a key, run a job and free the key. It neither waits, renews nor supervises.
package main

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/spf13/cobra"
	"github.com/spf13/viper"
)

const compareAndDelete = `if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`

func main() {
	settings := viper.New()
	root := &cobra.Command{
		Use:  "bare --redis ADDRESS NAME -- COMMAND [ARG...]",
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := settings.BindPFlags(cmd.Flags()); err != nil {
				return err
			}
			rdb := redis.NewClient(&redis.Options{
				Addr: settings.GetString("redis"), Protocol: 2, DisableIdentity: true,
				MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
			})
			token := rand.Text()
			if taken, err := rdb.SetNX(cmd.Context(), args[0], token, time.Minute).Result(); !taken {
				return errors.Join(errors.New("the key was not taken"), err)
			}
			job := exec.Command(args[1], args[2:]...)
			job.Stdin, job.Stdout, job.Stderr = os.Stdin, os.Stdout, os.Stderr
			return errors.Join(job.Run(), rdb.Eval(cmd.Context(), compareAndDelete, args[:1], token).Err())
		},
	}
	root.Flags().String("redis", "", "host:port")
	if errors.Join(root.MarkFlagRequired("redis"), root.Execute()) != nil {
		os.Exit(1)
	}
}
