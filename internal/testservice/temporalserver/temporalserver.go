// Package temporalserver runs a Temporal server on PostgreSQL for tests and benchmarks, in a process
// of its own, so that callers do not link it. It has the configuration of Temporal's Docker image,
// with stock limits and no dynamic settings, but it listens on loopback and checks for no new version.
//
//	database, err := postgres.Start()
//	defer database.Close()
//	server, err := temporalserver.Start(ctx, temporalserver.Config{Database: database})
//	defer server.Close()
package temporalserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sluiceflow/sluice/internal/testbin"
	"github.com/sluiceflow/sluice/internal/testservice"
	"github.com/sluiceflow/sluice/internal/testservice/postgres"
)

// Config describes a server. Only Database is required.
type Config struct {
	// Database gets two new databases for each server.
	Database *postgres.Server
	// Namespaces are registered beside "default".
	Namespaces []string
	// APIKey, if set, is required of every client. It lets them write to Namespaces, but not administer them.
	APIKey string
	// Env holds further variables of Temporal's Docker image, such as NUM_HISTORY_SHARDS=16 or those for TLS.
	Env []string
}

// Server is a running Temporal server.
type Server struct {
	// Address is the frontend's host and port.
	Address string

	dir     string
	command *exec.Cmd
}

// Start builds the server if need be, and returns once it takes requests.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{}
	if err := s.start(ctx, config); err != nil {
		err = fmt.Errorf("start Temporal: %w\n%s", err, s.Log())
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, config Config) (err error) {
	if s.dir, err = os.MkdirTemp("", "temporal"); err != nil {
		return err
	}
	program, err := testbin.Build("./internal/testservice/temporalserver/temporal-server")
	if err != nil {
		return err
	}
	command := exec.Command(program, config.Namespaces...)
	if command.Env, err = s.environment(config); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	command.Dir, command.Stderr = s.dir, log
	// The server ends when its input does, so it cannot outlive this process.
	_, inErr := command.StdinPipe()
	output, outErr := command.StdoutPipe()
	if err := cmp.Or(inErr, outErr, command.Start()); err != nil {
		return err
	}
	s.command = command
	defer context.AfterFunc(ctx, func() { _ = command.Process.Kill() })()
	if _, err := io.ReadFull(output, make([]byte, len("ready\n"))); err != nil {
		return cmp.Or(ctx.Err(), errors.New("it ended"))
	}
	return nil
}

func (s *Server) environment(config Config) ([]string, error) {
	services := []string{"FRONTEND", "INTERNAL_FRONTEND", "HISTORY", "MATCHING", "WORKER"}
	ports, err := testservice.Ports(len(services))
	if err != nil {
		return nil, err
	}
	s.Address = fmt.Sprintf("127.0.0.1:%d", ports[0])
	database := "temporal_" + strings.ToLower(rand.Text())
	// Of two values for one name, the later counts.
	env := append([]string{"DB=postgres12", "LOG_LEVEL=warn", "DYNAMIC_CONFIG_FILE_PATH=" + os.DevNull}, config.Env...)
	env = append(env,
		"POSTGRES_SEEDS="+postgres.Host, fmt.Sprint("DB_PORT=", config.Database.Port),
		"POSTGRES_USER="+postgres.User, "POSTGRES_PWD="+config.Database.Password,
		"DBNAME="+database, "VISIBILITY_DBNAME="+database+"_visibility",
		"BIND_ON_IP=127.0.0.1", "FRONTEND_HTTP_PORT=0", "INTERNAL_FRONTEND_HTTP_PORT=0",
		"TEMPORAL_VERSION_CHECK_DISABLED=true",
	)
	for i, service := range services {
		env = append(env, fmt.Sprintf("%s_GRPC_PORT=%d", service, ports[i]))
	}
	if config.APIKey != "" {
		// The server's own workers have no key, so they need a frontend that asks for none.
		env = append(env, "API_KEY="+config.APIKey, "USE_INTERNAL_FRONTEND=true")
	}
	return env, nil
}

// PID is the id of the server's process.
func (s *Server) PID() int { return s.command.Process.Pid }

// Log returns what the server has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // there is none before the start
	return string(log)
}

// Close kills the server.
func (s *Server) Close() error {
	if s.command != nil {
		_ = s.command.Process.Kill()
		_ = s.command.Wait()
		s.command = nil
	}
	return os.RemoveAll(s.dir)
}
