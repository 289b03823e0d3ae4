package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/store"
)

func TestArea(t *testing.T) {
	for location, want := range map[string]string{
		"/srv/files/":                       "/srv/files/orders",
		"s3://files":                        "s3://files?prefix=orders%2F",
		"s3://files/team":                   "s3://files/team?prefix=orders%2F",
		"s3://files?prefix=team/&region=eu": "s3://files?prefix=team%2Forders%2F&region=eu",
	} {
		area, err := store.Area(location, "orders")
		require.NoError(t, err)
		require.Equal(t, want, area)
	}
	for _, project := range []string{"", "..", "a/b"} {
		_, err := store.Area("/srv/files", project)
		require.ErrorContains(t, err, "name the project")
	}
	_, err := store.Area("s3://key:secret@%", "orders")
	require.ErrorContains(t, err, "its URL must look like")
	require.NotContains(t, err.Error(), "secret")
}
