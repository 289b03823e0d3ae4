package bucketstore_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/store/bucketstore"
)

func TestOpenBucket(t *testing.T) {
	const local = "endpoint=http://127.0.0.1:1&anonymous=true&region=us-east-1"
	for address, want := range map[string]string{
		"s3://drop?": "s3://drop/", "s3://drop?prefix=in/&": "s3://drop/in/", "s3://drop?prefix=in&": "s3://drop/in/", "s3://drop/a/b?": "s3://drop/a/b/",
	} {
		bucket, err := bucketstore.OpenBucket(t.Context(), address+local)
		require.NoError(t, err)
		assert.Equal(t, want, bucket.String())
		require.NoError(t, bucket.Close())
	}
	for _, bad := range []string{"", "drop", "gs://drop", "s3://key:secret@drop", "s3://drop?colour=red"} {
		_, err := bucketstore.OpenBucket(t.Context(), bad)
		require.Error(t, err, bad)
		assert.NotContains(t, err.Error(), "secret")
	}
}
