//go:build services

package bucketstore_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testservice/s3server"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/store/bucketstore"
	"github.com/sluiceflow/sluice/store/storetest"
)

func TestStore(t *testing.T) {
	server := s3server.Start(t)
	open := func(t *testing.T, address string) store.Store {
		s, err := bucketstore.Open(t.Context(), address, t.TempDir())
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		return s
	}
	storetest.Run(t, func(t *testing.T) store.Store {
		address, _ := server.Folder()
		return open(t, address)
	})
	t.Run("a missing bucket is not a missing key", func(t *testing.T) {
		address, _ := server.Folder()
		_, err := open(t, strings.Replace(address, s3server.Bucket, "no-such", 1)).Get(t.Context(), "key")
		assert.ErrorContains(t, err, "NoSuchBucket")
		assert.NotErrorIs(t, err, fs.ErrNotExist)
	})
}
