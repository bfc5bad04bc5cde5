package connect

import (
	"errors"

	"github.com/rlock-dev/rlock/internal/textfile"
)

// ReadPassword returns the password in a file. Its errors leave out the path.
func ReadPassword(path string) (string, error) {
	password, err := textfile.ReadLine(path)
	if err == nil && password == "" {
		return "", errors.New("it is empty")
	}
	return password, err
}
