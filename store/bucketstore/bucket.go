package bucketstore

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

// Bucket is a folder in an S3 bucket.
type Bucket struct {
	// Bucket is the whole bucket: its keys include Prefix.
	*blob.Bucket
	Name string
	// Prefix is empty or ends in a slash.
	Prefix string
}

// OpenBucket opens a URL such as s3://name/folder or s3://name?prefix=folder/, with the other
// parameters of gocloud.dev/blob/s3blob. It does not contact the server.
func OpenBucket(ctx context.Context, address string) (*Bucket, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != s3blob.Scheme || parsed.Host == "" || parsed.User != nil {
		// The address is not repeated, since it may hold a secret.
		return nil, fmt.Errorf("open bucket: its URL must look like %s, with credentials in the environment", "s3://name?prefix=folder/")
	}
	query := parsed.Query()
	b := &Bucket{Name: parsed.Host}
	for _, folder := range []string{parsed.Path, query.Get("prefix")} {
		if folder = strings.Trim(folder, "/"); folder != "" {
			b.Prefix += folder + "/"
		}
	}
	query.Del("prefix")
	parsed.RawQuery = query.Encode()
	if b.Bucket, err = new(s3blob.URLOpener).OpenBucketURL(ctx, parsed); err != nil {
		return nil, fmt.Errorf("open %s: %w", b, err)
	}
	return b, nil
}

// String returns the folder's URL without parameters.
func (b *Bucket) String() string { return "s3://" + b.Name + "/" + b.Prefix }
