//go:build services

package cli_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testservice/natsserver"
	"github.com/sluiceflow/sluice/internal/testservice/s3server"
)

func TestUpOpensABrokerInbox(t *testing.T) {
	t.Parallel()
	broker := natsserver.Start(t)
	_, err := broker.Stream("events", "events.>").Publish(t.Context(), "events.paid", []byte(`{"order": "o-1"}`))
	require.NoError(t, err)
	p := newProject(t, fmt.Sprintf(`
inboxes:
  bus: {nats: %q, subject: "events.>"}
flows:
  ship:
    on: {event: paid}
    stages: [{id: note, run: 'echo "$ORDER" > ledger', env: {ORDER: "${{ event.data.order }}"}}]
`, broker.URL))
	p.Up()
	p.AwaitText("ledger", "o-1")
}

func TestUpOpensABucketInboxAndStore(t *testing.T) {
	server := s3server.Start(t)
	inbox, prefix := server.Folder()
	store, _ := server.Folder()
	_, err := server.Client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new(s3server.Bucket), Key: new(prefix + "a.csv"), Body: strings.NewReader("rows")})
	require.NoError(t, err)
	credentials := slices.DeleteFunc(os.Environ(), func(pair string) bool { return !strings.HasPrefix(pair, "AWS_") })
	p := newProject(t, fmt.Sprintf(`
store: %q
inboxes:
  lake: {bucket: %q}
flows:
  load:
    on: {file: "*.csv"}
    stages: [{id: read, run: 'cat "$SLUICE_FILE" | tee ledger'}]
`, store, inbox)).With(credentials...)
	p.Up()
	p.AwaitText("ledger", "rows")
	files := p.Files()
	require.Len(t, files, 1)
	assert.True(t, strings.HasPrefix(files[0].Path, "s3://"), files[0].Path)
	p.Run(0, "logs", files[0].Run, "--follow").Says("rows")
	assert.NoDirExists(t, p.Path(".sluice/store"))
}
