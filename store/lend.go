package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sluiceflow/sluice/store/internal/disk"
)

// copyStep is how much is copied between two looks at the context.
const copyStep = 8 << 20

// LendCopy is for implementations of [Store.Lend]. It copies a file of s into a new folder under dir.
func LendCopy(ctx context.Context, s Store, dir, id, name string) (path string, release func(), err error) {
	if err := CheckFile(id, name); err != nil {
		return "", nil, err
	}
	folder, release, err := disk.Scratch(dir)
	if err == nil {
		path = filepath.Join(folder, name)
		if err = copyOut(ctx, s, id, name, path); err != nil {
			release()
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("fetch file %s: %w", id, err)
	}
	return path, release, nil
}

// copyOut uses CopyN, with which Linux copies a local file itself and shares its blocks if the file system can.
func copyOut(ctx context.Context, s Store, id, name, path string) error {
	content, err := s.Open(ctx, id, name)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	for err == nil {
		if err = ctx.Err(); err == nil {
			_, err = io.CopyN(file, content, copyStep)
		}
	}
	if err == io.EOF { //nolint:errorlint // a wrapped one is a connection that broke
		err = nil
	}
	return errors.Join(err, file.Close())
}
