// Package upgrade_test checks that this code can take over what an earlier build left: its histories and its data folder.
//
// A failure here means that runs in flight would break on an upgrade. Record the fixtures again only for a change that is
// meant to do that:
//
//	go test ./tests/upgrade -record
package upgrade_test

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"flag"
	"io"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testcli"
)

var recordFlag = flag.Bool("record", false, "replace the fixtures with new ones from this build")

func TestMain(m *testing.M) {
	if flag.Parse(); *recordFlag {
		hideHostName()
	}
	testcli.Main(m)
}

func writeArchive(t *testing.T, path string, files fs.FS) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestCompression) })
	require.NoError(t, archive.AddFS(files))
	require.NoError(t, archive.Close())
	require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o644))
}

func openArchive(t *testing.T, path string) *zip.ReadCloser {
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, archive.Close()) })
	return archive
}
