package bucketinbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sluiceflow/sluice/queueadapter"
)

// requestTimeout ends a request without a body that a server leaves hanging.
const requestTimeout = time.Minute

// errGone says that a version was deleted or overwritten.
var errGone = errors.New("the object is gone")

// object is one version of an object in the inbox.
type object struct {
	// Name is its key without the inbox's prefix.
	Name string `json:"name"`
	ETag string `json:"etag"`
	// Modified is in seconds, since headers are no more precise.
	Modified int64 `json:"modified"`
	Size     int64 `json:"size"`
}

func (o object) is(etag *string, modified *time.Time) bool {
	return strings.Trim(aws.ToString(etag), `"`) == strings.Trim(o.ETag, `"`) && aws.ToTime(modified).Unix() == o.Modified
}

// list returns the objects directly under the prefix, oldest first.
func (s *Source) list(ctx context.Context) (objects []object, err error) {
	pages := s3.NewListObjectsV2Paginator(s.bucket.Client, &s3.ListObjectsV2Input{
		Bucket: &s.bucket.Name, Prefix: &s.bucket.Prefix, Delimiter: aws.String("/"),
		// XML can't carry every character that a key can have.
		EncodingType: types.EncodingTypeUrl,
	})
	for pages.HasMorePages() {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := pages.NextPage(ctx)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", s.bucket, err)
		}
		for _, listed := range page.Contents {
			key := aws.ToString(listed.Key)
			if decoded, err := url.QueryUnescape(key); err == nil && page.EncodingType == types.EncodingTypeUrl {
				key = decoded
			}
			if name := strings.TrimPrefix(key, s.bucket.Prefix); !queueadapter.Ignored(name) && !strings.Contains(name, "/") {
				objects = append(objects, object{name, aws.ToString(listed.ETag), aws.ToTime(listed.LastModified).Unix(), aws.ToInt64(listed.Size)})
			}
		}
	}
	slices.SortFunc(objects, func(a, b object) int { return cmp.Or(cmp.Compare(a.Modified, b.Modified), cmp.Compare(a.Name, b.Name)) })
	return objects, nil
}

// read opens exactly the given version, or fails with errGone.
func (s *Source) read(ctx context.Context, o object) (io.ReadCloser, error) {
	got, err := s.bucket.Client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket.Name, Key: aws.String(s.bucket.Prefix + o.Name), IfMatch: &o.ETag})
	if gone(err) {
		return nil, errGone
	} else if err != nil {
		return nil, err
	}
	if !o.is(got.ETag, got.LastModified) {
		return nil, errors.Join(errGone, got.Body.Close())
	}
	return got.Body, nil
}

// delete removes exactly the given version, if it is there.
func (s *Source) delete(ctx context.Context, o object) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := aws.String(s.bucket.Prefix + o.Name)
	// The same bytes sent again have the same ETag, so the time is compared too.
	head, err := s.bucket.Client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket.Name, Key: key})
	if err == nil && o.is(head.ETag, head.LastModified) {
		_, err = s.bucket.Client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket.Name, Key: key, IfMatch: &o.ETag})
	}
	if gone(err) {
		return nil
	}
	return err
}

func gone(err error) bool {
	var response interface{ HTTPStatusCode() int }
	return errors.As(err, &response) &&
		(response.HTTPStatusCode() == http.StatusNotFound || response.HTTPStatusCode() == http.StatusPreconditionFailed)
}
