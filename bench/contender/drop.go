package contender

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Drop is an inbox with a sender that renames finished files into it.
type Drop struct {
	Inbox   string
	staging string
}

// NewDrop makes the folders under dir.
func NewDrop(dir string) (Drop, error) {
	d := Drop{Inbox: filepath.Join(dir, "inbox"), staging: filepath.Join(dir, "staging")}
	if err := os.MkdirAll(d.Inbox, 0o755); err != nil {
		return d, err
	}
	return d, os.MkdirAll(d.staging, 0o755)
}

// Write prepares small files that differ in name and content, and returns their names, such as prefix_X.csv.
func (d Drop) Write(prefix string, count int) ([]string, error) {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s_%s.csv", prefix, strings.ToLower(rand.Text()[:12]))
		if err := os.WriteFile(filepath.Join(d.staging, names[i]), []byte("order,amount\n"+names[i]+",1250\n"), 0o644); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// Send renames prepared files into the inbox.
func (d Drop) Send(names ...string) error {
	for _, name := range names {
		if err := os.Rename(filepath.Join(d.staging, name), filepath.Join(d.Inbox, name)); err != nil {
			return err
		}
	}
	return nil
}

// AwaitTaken returns once the inbox holds none of the files. It reads only the start of the folder.
func (d Drop) AwaitTaken(ctx context.Context) error {
	return Until(ctx, "the inbox is empty", func() (bool, error) {
		dir, err := os.Open(d.Inbox)
		if err != nil {
			return false, err
		}
		defer func() { _ = dir.Close() }()
		for {
			names, err := dir.Readdirnames(1)
			if err == io.EOF {
				return true, nil
			} else if err != nil || !strings.HasPrefix(names[0], ".") {
				return false, err
			}
		}
	})
}

// Until polls a condition. It pauses for as long as the last check took, so that it leaves time for what it waits for.
func Until(ctx context.Context, what string, holds func() (bool, error)) error {
	for ctx.Err() == nil {
		began := time.Now()
		if done, err := holds(); done || err != nil {
			return err
		}
		time.Sleep(max(2*time.Millisecond, time.Since(began)))
	}
	return fmt.Errorf("wait until %s: %w", what, ctx.Err())
}
