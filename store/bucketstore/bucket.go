package bucketstore

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

// Bucket is a folder in an S3 bucket.
type Bucket struct {
	// Bucket is the whole bucket: its keys include Prefix.
	*blob.Bucket
	// Client does what the portable API can't, such as to read or delete one version of an object.
	Client *s3.Client
	Name   string
	// Prefix is empty or ends in a slash.
	Prefix string
}

// OpenBucket opens a URL such as s3://name/folder or s3://name?prefix=folder/, with the other
// parameters of gocloud.dev/blob/s3blob. It does not contact the server.
func OpenBucket(ctx context.Context, address string) (*Bucket, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != s3blob.Scheme || parsed.Host == "" || parsed.User != nil {
		// The address is not repeated, since it may hold a secret.
		return nil, errors.New("open bucket: its URL must look like s3://name?prefix=folder/, with credentials in the environment")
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
	opener := new(s3blob.URLOpener)
	configured, err := opener.OpenBucketURL(ctx, parsed)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", b, err)
	}
	if !configured.As(&b.Client) {
		return nil, fmt.Errorf("open %s: it has no S3 client", b)
	}
	// Left alone, the SDK prints a warning for each object that has no checksum.
	b.Client = s3.New(b.Client.Options(), func(options *s3.Options) { options.DisableLogOutputChecksumValidationSkipped = true })
	b.Bucket, err = s3blob.OpenBucket(ctx, b.Client, b.Name, &opener.Options)
	return b, errors.Join(err, configured.Close())
}

// String returns the folder's URL without parameters.
func (b *Bucket) String() string { return "s3://" + b.Name + "/" + b.Prefix }
