package disk

import (
	"os"
	"strings"
	"sync"
)

// area holds all of this process's scratch folders under one dir, so that thousands of them need one lock and one descriptor.
type area struct {
	owner   *os.File
	folders int
}

var areas = struct {
	sync.Mutex
	byDir map[string]*area
}{byDir: map[string]*area{}}

// Scratch makes a private folder under dir. If its process dies before release, [Clean] removes it.
func Scratch(dir string) (path string, release func(), err error) {
	used, err := enter(dir)
	if err != nil {
		return "", nil, err
	}
	if path, err = os.MkdirTemp(folderOf(used.owner), ""); err != nil {
		leave(dir, used)
		return "", nil, err
	}
	return path, sync.OnceFunc(func() {
		_ = os.RemoveAll(path) // what is left goes with the area
		leave(dir, used)
	}), nil
}

func enter(dir string) (*area, error) {
	areas.Lock()
	defer areas.Unlock()
	used := areas.byDir[dir]
	if used == nil || !exists(folderOf(used.owner)) {
		owner, err := CreateLocked(dir, "")
		if err != nil {
			return nil, err
		}
		if err := os.Mkdir(folderOf(owner), 0o700); err != nil {
			discard(owner)
			return nil, err
		}
		used = &area{owner: owner}
		areas.byDir[dir] = used
	}
	used.folders++
	return used, nil
}

func leave(dir string, used *area) {
	areas.Lock()
	defer areas.Unlock()
	if used.folders--; used.folders > 0 {
		return
	}
	if areas.byDir[dir] == used {
		delete(areas.byDir, dir)
	}
	discard(used.owner)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Clean removes the scratch folders of dead processes. What it can't remove waits for the next call.
func Clean(dir string) {
	for owner, err := range Abandoned(dir) {
		if err == nil {
			discard(owner)
		}
	}
}

func folderOf(owner *os.File) string { return strings.TrimSuffix(owner.Name(), lockSuffix) }

func discard(owner *os.File) {
	if os.RemoveAll(folderOf(owner)) == nil {
		_ = os.Remove(owner.Name())
	}
	_ = Unlock(owner)
}
