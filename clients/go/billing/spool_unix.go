//go:build unix

package billing

import (
	"io/fs"
	"os"
	"syscall"
)

// isOwn keeps another user's file from being booked with this user's token.
func isOwn(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	defer directory.Close()
	return directory.Sync()
}
