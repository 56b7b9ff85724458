//go:build unix

package store

import "golang.org/x/sys/unix"

const errDiskFull = unix.ENOSPC

func freeBytes(dir string) (uint64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return uint64(disk.Bavail) * uint64(disk.Bsize), err //nolint:unconvert // the types differ among systems
}
