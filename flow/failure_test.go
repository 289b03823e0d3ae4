package flow_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

type soldOutError struct{}

func (soldOutError) Error() string { return "sold out" }

func TestCommonErrorsSurviveTheWayBetweenProcesses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing")
	_, missing := os.Open(path)
	encoded, err := json.Marshal(flow.NewFailure(errors.Join(soldOutError{}, fmt.Errorf("read: %w", missing))))
	require.NoError(t, err)
	var failure *flow.Failure
	require.NoError(t, json.Unmarshal(encoded, &failure))

	require.ErrorIs(t, failure, fs.ErrNotExist)
	require.NotErrorIs(t, failure, fs.ErrPermission)
	require.ErrorAs(t, failure, new(soldOutError))
	var rebuilt *fs.PathError
	require.ErrorAs(t, failure, &rebuilt)
	require.Equal(t, path, rebuilt.Path)
	require.EqualError(t, rebuilt, missing.Error())
}
