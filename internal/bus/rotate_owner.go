package bus

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// giveLike gives path, and all below it, the owner that model has, so that what
// root has written is still the services' to read. A file takes the mode too.
func giveLike(model, path string) error {
	info, err := os.Stat(model)
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		if err := os.Chmod(path, info.Mode()); err != nil {
			return err
		}
	}
	owner, known := info.Sys().(*syscall.Stat_t)
	if !known || os.Geteuid() != 0 {
		return nil
	}
	return filepath.WalkDir(path, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(name, int(owner.Uid), int(owner.Gid))
	})
}
