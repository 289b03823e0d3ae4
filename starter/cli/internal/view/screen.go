// Package view draws runs on a terminal, and tells their progress in plain lines elsewhere.
package view

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Terminal is the size of a terminal, and whether it is to get colours.
type Terminal struct {
	Width, Height int
	Colour        bool
}

// TerminalOf describes w if it is a terminal.
func TerminalOf(w io.Writer) (_ Terminal, isTerminal bool) {
	file, ok := w.(*os.File)
	if !ok {
		return Terminal{}, false
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if width == 0 || height == 0 {
		width, height = 80, 24 // a pseudo-terminal can lack a size
	}
	return Terminal{Width: width, Height: height, Colour: os.Getenv("NO_COLOR") == "" && !dumb()}, err == nil
}

func dumb() bool { return os.Getenv("TERM") == "dumb" }

// Screen is stderr. On a terminal it can keep a picture below all that is written to it.
// It is safe for concurrent use.
type Screen struct {
	out     io.Writer
	mu      sync.Mutex
	picture string
}

// NewScreen returns a screen with no picture.
func NewScreen(out io.Writer) *Screen { return &Screen{out: out} }

// Write puts whole lines above the picture.
func (s *Screen) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := io.WriteString(s.out, s.erase()+string(lines)+s.picture)
	return len(lines), err
}

// show replaces the picture, whose lines must fit the terminal.
func (s *Screen) show(picture string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if picture != s.picture {
		_, _ = io.WriteString(s.out, s.erase()+picture) // a run does not depend on its picture
		s.picture = picture
	}
}

func (s *Screen) erase() string {
	if s.picture == "" {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", strings.Count(s.picture, "\n"))
}
