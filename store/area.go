package store

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/sluiceflow/sluice/flow"
)

// Area returns the place of a project's own store inside a folder or a bucket's URL that others may name too.
// Projects cannot share a [Store], since the sweep takes every file in it for one of its own project.
func Area(location, project string) (string, error) {
	if err := flow.CheckID(project); err != nil {
		return "", fmt.Errorf("name the project: %w", err)
	}
	if !strings.Contains(location, "://") {
		return filepath.Join(location, project), nil
	}
	address, err := url.Parse(location)
	if err != nil {
		// The location is not repeated, since it may hold a secret.
		return "", errors.New("open store: its URL must look like s3://name?prefix=folder/")
	}
	query := address.Query()
	query.Set("prefix", strings.TrimLeft(strings.TrimRight(query.Get("prefix"), "/")+"/"+project+"/", "/"))
	address.RawQuery = query.Encode()
	return address.String(), nil
}
