package filepaths_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/filepaths"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/workflows"
)

func TestOnlyWholeStandInsAreReplaced(t *testing.T) {
	id := store.NewID(time.Now())
	standIn := func(name string) string { return workflows.FileStandIn(id, name) }
	untouched := []string{`say "` + standIn("a") + `"`, "x" + standIn("a"), standIn("../a"), workflows.FilePrefix, `ends in \`}
	given, err := json.Marshal(append(untouched, standIn("a"), standIn(`"b\`), standIn("c")))
	require.NoError(t, err)

	resolved, err := filepaths.Resolve(given, func(_, name string) (string, error) { return "/at/" + name, nil })
	require.NoError(t, err)
	var got []string
	require.NoError(t, json.Unmarshal(resolved, &got))
	require.Equal(t, append(untouched, "/at/a", `/at/"b\`, "/at/c"), got)
}
