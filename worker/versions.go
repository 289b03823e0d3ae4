package worker

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
)

const cachedVersions = 8

// versions keeps each version of the project's files in the store, for the runs that began with it.
type versions struct {
	config Config
	cache  *lru.Cache[string, *flow.Catalog]
}

func newVersions(config Config) *versions {
	cache, _ := lru.New[string, *flow.Catalog](cachedVersions) // it fails only on a size below one
	return &versions{config: config, cache: cache}
}

// key keeps the projects that share a store from running each other's commands.
func (v *versions) key(version string) string {
	return fmt.Sprintf("projects/%x/%s.json", sha256.Sum256([]byte(v.config.Project)), version)
}

func (v *versions) keep(ctx context.Context, file *flowfile.Project) error {
	_, err := v.config.Store.Get(ctx, v.key(file.Version))
	if errors.Is(err, fs.ErrNotExist) {
		sources, _ := json.Marshal(file.Sources) // text and bytes always encode
		err = v.config.Store.Put(ctx, v.key(file.Version), sources)
	}
	if err != nil {
		return fmt.Errorf("keep this version of the project in the store: %w", err)
	}
	return nil
}

// publishedName is the object that holds the version whose routes and schedules are in force.
const publishedName = "published"

func (v *versions) publish(ctx context.Context, version string) error {
	if version == "" {
		return nil
	}
	content, _ := json.Marshal(version) // text always encodes
	if kept, _ := v.config.Store.Get(ctx, v.key(publishedName)); bytes.Equal(kept, content) {
		return nil
	}
	if err := v.config.Store.Put(ctx, v.key(publishedName), content); err != nil {
		return fmt.Errorf("note this version of the project in the store: %w", err)
	}
	return nil
}

// published returns the version that was last published. Its catalog is nil if there is none.
func (v *versions) published(ctx context.Context) (version string, catalog *flow.Catalog, err error) {
	content, err := v.config.Store.Get(ctx, v.key(publishedName))
	if errors.Is(err, fs.ErrNotExist) || err == nil && json.Unmarshal(content, &version) != nil {
		return "", nil, nil
	} else if err != nil {
		return "", nil, fmt.Errorf("read the project's latest version: %w", err)
	}
	catalog, err = v.load(ctx, version)
	return version, catalog, err
}

// load returns nil for a version that no worker of the project has kept, or that this program can no longer read.
func (v *versions) load(ctx context.Context, version string) (*flow.Catalog, error) {
	if catalog, cached := v.cache.Get(version); cached {
		return catalog, nil
	}
	if hash, err := hex.DecodeString(version); err != nil || len(hash) != sha256.Size || v.config.File == nil {
		return nil, nil
	}
	stored, err := v.config.Store.Get(ctx, v.key(version))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read an earlier version of the project: %w", err)
	}
	catalog, err := v.compile(stored)
	if err != nil {
		v.config.Logger.Warn("an earlier version of the project cannot be used", "version", version, "cause", err)
	}
	v.cache.Add(version, catalog)
	return catalog, nil
}

func (v *versions) compile(stored []byte) (*flow.Catalog, error) {
	var sources []flowfile.Source
	if err := json.Unmarshal(stored, &sources); err != nil {
		return nil, err
	}
	file, err := flowfile.LoadSources(v.config.File.Dir, sources, v.config.Stages...)
	if err != nil {
		return nil, err
	}
	return file.Catalog, nil
}
