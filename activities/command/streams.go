package command

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// tailSize leaves room in a failure's message for the last line twice.
	tailSize = 1900
	// largestPipe is the most that a pipe can hold on a stock system.
	largestPipe = 1 << 20
)

// streams carries a command's stdout and stderr to the log, and keeps the end of stderr.
type streams struct {
	stdout, stderr *stream

	mu   sync.Mutex
	log  io.Writer
	tail []byte
}

func newStreams(log io.Writer, filter func(io.Writer) io.WriteCloser) (*streams, error) {
	if filter == nil {
		filter = func(w io.Writer) io.WriteCloser { return unfiltered{w} }
	}
	s := &streams{log: log}
	var err error
	if s.stdout, err = newStream(filter(sink{streams: s})); err != nil {
		return nil, err
	}
	if s.stderr, err = newStream(filter(sink{streams: s, keepTail: true})); err != nil {
		s.stdout.close()
		return nil, err
	}
	return s, nil
}

// close passes on what is left, and returns the end of stderr.
func (s *streams) close() string {
	s.stdout.close()
	s.stderr.close()
	return string(s.tail)
}

type unfiltered struct{ io.Writer }

func (unfiltered) Close() error { return nil }

type sink struct {
	*streams
	keepTail bool
}

// Write never fails: a log that is full must not block or break the command.
func (s sink) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.log.Write(p)
	if s.keepTail {
		s.tail = append(s.tail, p[max(0, len(p)-tailSize):]...)
		s.tail = append(s.tail[:0], s.tail[max(0, len(s.tail)-tailSize):]...)
	}
	return len(p), nil
}

// stream copies one pipe. A process that left the group may hold the pipe for
// ever, so the copy ends when the pipe is empty, not when it is closed.
type stream struct {
	entry, exit *os.File
	done        chan struct{}
}

func newStream(out io.WriteCloser) (*stream, error) {
	exit, entry, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &stream{entry: entry, exit: exit, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		if _, err := io.Copy(out, exit); err != nil {
			s.drain(out)
		}
		_, _ = out.Close(), exit.Close()
	}()
	return s, nil
}

func (s *stream) close() {
	_, _ = s.entry.Close(), s.exit.SetReadDeadline(time.Now())
	<-s.done
}

// drain copies what the pipe holds now, without waiting for more.
func (s *stream) drain(out io.Writer) {
	pipe, err := s.exit.SyscallConn()
	if err != nil {
		return
	}
	_ = pipe.Control(func(fd uintptr) {
		buffer := make([]byte, 16<<10)
		for total := 0; total < largestPipe; {
			n, _ := syscall.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			_, _ = out.Write(buffer[:n])
			total += n
		}
	})
}
