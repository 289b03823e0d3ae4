// Package s3server runs SeaweedFS, found on PATH as weed, as a test's S3 server.
package s3server

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testservice"
)

const (
	accessKey = "test-access-key"
	secretKey = "test-secret-key"
	region    = "us-east-1"
	// Bucket is the server's one bucket. Tests keep apart by prefix.
	Bucket = "sluice-test"
)

// Server is an S3 server that keeps its ports and data when it is stopped and started.
type Server struct {
	Endpoint string
	Client   *s3.Client

	t       testing.TB
	dir     string
	args    []string
	running *exec.Cmd
}

// Start starts a server that lasts until the test ends. That takes seconds, so share it between subtests.
// It puts the credentials in the environment, for this process and its children.
func Start(t testing.TB) *Server {
	t.Helper()
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_REGION": region, "AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	// Not TempDir, whose path can be too long for a socket.
	dir, err := os.MkdirTemp("", "weed")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	s := &Server{t: t, dir: dir, args: []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0", "-filer", "-s3", "-s3.port.iceberg=0",
		"-filer.localSocket=" + filepath.Join(dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}}
	ports := testservice.FreePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		s.args = append(s.args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
		// No flag moves this socket, and a server that is killed leaves it behind.
		t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[2*i+1])) })
	}
	s.Endpoint = fmt.Sprintf("http://127.0.0.1:%d", ports[0])
	s.Client = s3.New(s3.Options{
		BaseEndpoint: &s.Endpoint, Region: region, UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: accessKey, SecretAccessKey: secretKey}, nil
		}),
	})
	t.Cleanup(s.Stop)
	s.Resume()
	return s
}

// Stop kills the server.
func (s *Server) Stop() {
	if s.running != nil {
		require.NoError(s.t, s.running.Process.Kill())
		_ = s.running.Wait()
		s.running = nil
	}
}

// Resume starts a server that was stopped, and waits until it takes an object.
func (s *Server) Resume() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	require.NoError(s.t, err)
	command := exec.Command("weed", s.args...)
	command.Dir, command.Stdout, command.Stderr = s.dir, log, log
	require.NoError(s.t, command.Start(), "these tests need SeaweedFS's weed on PATH")
	s.running = command
	require.NoError(s.t, log.Close())
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err = s.probe(); err == nil {
			return
		} else if time.Now().After(deadline) {
			output, _ := os.ReadFile(log.Name())
			require.NoError(s.t, err, "weed did not start:\n%s", output)
		}
	}
}

func (s *Server) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, _ = s.Client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(Bucket)}) // It fails once the bucket is there.
	_, err := s.Client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(Bucket), Key: aws.String("probe"), Body: strings.NewReader(strings.Repeat("x", 4096))})
	return err
}

// Folder returns the URL of a new, empty folder in the bucket, and its prefix.
func (s *Server) Folder() (address, prefix string) {
	prefix = strings.ToLower(rand.Text()) + "/"
	query := url.Values{"endpoint": {s.Endpoint}, "use_path_style": {"true"}, "region": {region}, "prefix": {prefix}}
	return "s3://" + Bucket + "?" + query.Encode(), prefix
}
