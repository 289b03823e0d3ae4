// Package postgres runs a PostgreSQL server for tests and benchmarks. It syncs to disk as a stock one does.
package postgres

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/sluiceflow/sluice/internal/testservice"
)

// The server's address and its superuser.
const (
	Host = "127.0.0.1"
	User = "sluice"
)

// Server is a PostgreSQL server that keeps its port and data when it is stopped and started.
type Server struct {
	Port     int
	Password string

	bin, dir string
	// owner is nil unless this process is root, as which PostgreSQL refuses to run.
	owner   *syscall.Credential
	running bool
}

// Start starts a server in a new temporary folder. It looks for the programs on PATH, then where Debian puts them.
func Start() (*Server, error) {
	s := &Server{Password: rand.Text()}
	ports, err := testservice.Ports(1)
	if err == nil {
		s.Port = ports[0]
		err = s.create()
	}
	if err == nil {
		err = s.Resume()
	}
	if err != nil {
		return nil, fmt.Errorf("start PostgreSQL: %w", errors.Join(err, s.Close()))
	}
	return s, nil
}

func findPrograms() (string, error) {
	if path, err := exec.LookPath("pg_ctl"); err == nil {
		return filepath.Dir(path), nil
	}
	paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_ctl") // the pattern is valid
	if len(paths) == 0 {
		return "", errors.New("pg_ctl is neither on PATH nor in /usr/lib/postgresql/*/bin")
	}
	return filepath.Dir(paths[len(paths)-1]), nil
}

func (s *Server) create() (err error) {
	if s.bin, err = findPrograms(); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "postgres"); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := s.giveToNobody(); err != nil {
			return err
		}
	}
	// Only the folder's owner can reach the file.
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(s.Password), 0o644); err != nil {
		return err
	}
	return s.run("initdb", "--pgdata=data", "--username="+User, "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
}

func (s *Server) giveToNobody() error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) run(program string, args ...string) error {
	command := exec.Command(filepath.Join(s.bin, program), args...)
	command.Dir, command.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	if output, err := command.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // there is none before the first start
		return fmt.Errorf("run %s: %w\n%s%s", program, err, output, log)
	}
	return nil
}

// URL is the address of a database, with the superuser's credentials.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s:%d/%s?sslmode=disable", User, s.Password, Host, s.Port, database)
}

// Stop stops the server as a crash does: with no checkpoint, so that the next start recovers from the log.
func (s *Server) Stop() error {
	if !s.running {
		return nil
	}
	s.running = false
	return s.run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")
}

// Resume starts a server that was stopped, and waits until it takes connections.
func (s *Server) Resume() error {
	// Temporal's services each have pools of their own, which together pass the default of 100 connections.
	options := fmt.Sprintf("-c listen_addresses=%s -c port=%d -c unix_socket_directories= -c max_connections=200", Host, s.Port)
	err := s.run("pg_ctl", "start", "--pgdata=data", "--log=log", "--timeout=120", "--options="+options)
	s.running = err == nil
	return err
}

// Close stops the server and deletes its data.
func (s *Server) Close() error { return errors.Join(s.Stop(), os.RemoveAll(s.dir)) }
