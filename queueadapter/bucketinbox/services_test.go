//go:build services

package bucketinbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gocloud.dev/blob"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testservice/s3server"
	"github.com/sluiceflow/sluice/queueadapter"
	"github.com/sluiceflow/sluice/queueadapter/adaptertest"
	"github.com/sluiceflow/sluice/queueadapter/dirinbox"
	"github.com/sluiceflow/sluice/store"
	"github.com/sluiceflow/sluice/store/bucketstore"
	"github.com/sluiceflow/sluice/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inbox is a folder in a bucket, with a queue behind it whose store is in the same bucket.
type inbox struct {
	*adaptertest.Queue
	t      *testing.T
	server *s3server.Server
	config Config
	prefix string
}

func newInbox(t *testing.T, server *s3server.Server) *inbox {
	b := &inbox{Queue: adaptertest.NewQueue(t), t: t, server: server, config: Config{Poll: 50 * time.Millisecond}}
	b.config.URL, b.prefix = server.Folder()
	address, _ := server.Folder()
	var err error
	b.Store, err = bucketstore.Open(t.Context(), address, t.TempDir())
	require.NoError(t, err)
	return b
}

func (b *inbox) source() *Source {
	source, err := New(b.t.Context(), b.config)
	require.NoError(b.t, err)
	return source
}

func (b *inbox) send(name, content string) {
	_, err := b.server.Client.PutObject(b.t.Context(), &s3.PutObjectInput{Bucket: aws.String(s3server.Bucket), Key: aws.String(b.prefix + name), Body: strings.NewReader(content)})
	require.NoError(b.t, err)
}

func (b *inbox) left() int {
	listing, err := b.server.Client.ListObjectsV2(b.t.Context(), &s3.ListObjectsV2Input{Bucket: aws.String(s3server.Bucket), Prefix: &b.prefix, EncodingType: "url"})
	require.NoError(b.t, err)
	return len(listing.Contents)
}

// listed returns a taker and the jobs that it sees now.
func (b *inbox) listed(in queueadapter.Intake) (*taker, []*claim) {
	t := &taker{Source: b.source(), in: in}
	objects, err := t.list(b.t.Context())
	require.NoError(b.t, err)
	jobs, err := t.jobs(b.t.Context(), objects)
	require.NoError(b.t, err)
	return t, jobs
}

func TestBucket(t *testing.T) {
	server := s3server.Start(t)
	for name, test := range map[string]func(*testing.T, *inbox){
		"more than a page":                    moreThanAPage,
		"multipart":                           multipart,
		"hostile names":                       hostileNames,
		"overwritten after the listing":       overwrittenAfterListing,
		"overwritten before it is deleted":    overwrittenBeforeDeletion,
		"a claim is taken over at every step": takenOver,
		"a folder inbox fills the store":      fromFolder,
	} {
		t.Run(name, func(t *testing.T) { test(t, newInbox(t, server)) })
	}
	adaptertest.Run(t, func(t *testing.T) adaptertest.Place {
		b := newInbox(t, server)
		return adaptertest.Place{
			Source: func() queueadapter.Source { return b.source() },
			Send:   b.send,
			Left:   b.left,
			Store:  b.Store,
			Break: func() func() {
				b.Until("no claims", func() bool {
					keys, err := b.Store.List(t.Context(), "intake/")
					return err == nil && len(keys) == 0
				})
				server.Stop()
				return server.Resume
			},
		}
	})
}

func moreThanAPage(t *testing.T, b *inbox) {
	for i := range 1005 {
		b.send(fmt.Sprintf("%04d.part", i), "")
	}
	b.send("folder/nested", "x")
	b.send("last", "x")
	b.Queue = adaptertest.NewQueue(t)
	taken, err := b.source().Scan(t.Context(), b.Intake())
	require.NoError(t, err)
	require.Len(t, taken, 1)
	assert.Equal(t, "last", taken[0].Name)
	assert.Equal(t, "x", b.Content(taken[0]))
}

func multipart(t *testing.T, b *inbox) {
	source, content := b.source(), strings.Repeat("0123456789", 4<<20)
	require.NoError(t, source.bucket.Upload(t.Context(), b.prefix+"big", strings.NewReader(content), &blob.WriterOptions{ContentType: "text/plain"}))
	objects, err := source.list(t.Context())
	require.NoError(t, err)
	require.Contains(t, objects[0].ETag, "-", "the upload was not in parts")
	b.Watch(source)
	assert.True(t, b.Content(b.Await(1)[0].Arrival) == content)
	b.Until("an empty inbox", func() bool { return b.left() == 0 })
}

func hostileNames(t *testing.T, b *inbox) {
	count := 0
	for _, name := range storetest.HostileNames {
		// A key is UTF-8, and this server reads a backslash as a slash.
		if strings.ToValidUTF8(name, "") == name && !strings.Contains(name, `\`) {
			b.send(name, name)
			count++
		}
	}
	b.Watch(b.source())
	for _, file := range b.Await(count) {
		assert.Equal(t, store.EscapeName(b.Content(file.Arrival)), file.Name)
	}
	b.Until("an empty inbox", func() bool { return b.left() == 0 })
}

func overwrittenAfterListing(t *testing.T, b *inbox) {
	b.send("a", "old")
	taker, jobs := b.listed(b.Intake())
	b.send("a", "new")
	assert.Empty(t, taker.take(t.Context(), jobs))
	assert.NoError(t, jobs[0].err)
	b.Recover(b.source())
	require.Len(t, b.Accepted(), 1)
	assert.Equal(t, "new", b.Content(b.Accepted()[0].Arrival))
	assert.Len(t, storetest.Files(t, b.Store), 1)
}

func overwrittenBeforeDeletion(t *testing.T, b *inbox) {
	b.send("a", "old")
	taker, jobs := b.listed(queueadapter.NewIntake(queueadapter.Inbox{}, b.Store, func(ctx context.Context, batch []flow.Delivery) error {
		b.send("a", "new")
		return b.Sink(ctx, batch)
	}, nil))
	taker.take(t.Context(), jobs)
	b.Recover(b.source())
	require.Len(t, b.Accepted(), 2)
	assert.Equal(t, "old", b.Content(b.Accepted()[0].Arrival))
	assert.Equal(t, "new", b.Content(b.Accepted()[1].Arrival))
}

// takenOver leaves three claims as a process would that died after claiming, copying and deleting.
func takenOver(t *testing.T, b *inbox) {
	b.config.Takeover = 500 * time.Millisecond
	for _, name := range []string{"0", "1", "2"} {
		b.send(name, name)
	}
	dead, jobs := b.listed(b.Intake())
	require.Len(t, dead.acquire(t.Context(), jobs), 3)
	require.NoError(t, dead.fetch(t.Context(), jobs[1]))
	require.NoError(t, dead.fetch(t.Context(), jobs[2]))
	require.NoError(t, dead.delete(t.Context(), jobs[2].Object))
	b.Watch(b.source())
	got := map[string]string{}
	for _, file := range b.Await(3) {
		got[file.ID] = b.Content(file.Arrival)
	}
	assert.Equal(t, map[string]string{jobs[0].File.ID: "0", jobs[1].File.ID: "1", jobs[2].File.ID: "2"}, got)
	b.Until("an empty inbox", func() bool { return b.left() == 0 })
}

func fromFolder(t *testing.T, b *inbox) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.csv"), []byte("x"), 0o600))
	source, err := dirinbox.New(dirinbox.Config{Dir: dir, Ready: dirinbox.ReadyRename})
	require.NoError(t, err)
	b.SetDown(true)
	stop := b.Watch(source)
	b.Until("a try", func() bool { return len(b.Refused()) > 0 })
	stop()
	b.SetDown(false)
	b.Watch(source)
	file := b.Await(1)[0]
	assert.Equal(t, b.Refused()[0].ID, file.ID)
	assert.Equal(t, "x", b.Content(file.Arrival))
	assert.NoFileExists(t, filepath.Join(dir, "a.csv"))
}
