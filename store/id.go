package store

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"
)

// An id is a time in microseconds, then 45 random bits, both in base 32.
const (
	idDigits     = "0123456789abcdefghijklmnopqrstuv"
	idTimeLength = 11
	idLength     = 20
)

// NewID returns a file's correlation id: 20 digits and lower-case letters that sort by time.
func NewID(now time.Time) string { return DeriveID(now, rand.Text()) }

// DeriveID is like [NewID], but gives the same id for the same time and seed.
func DeriveID(at time.Time, seed string) string {
	id := fmt.Appendf(nil, "%0*s", idTimeLength, strconv.FormatInt(max(at.UnixMicro(), 0), 32))
	sum := sha256.Sum256([]byte(seed))
	for _, b := range sum[:idLength-idTimeLength] {
		id = append(id, idDigits[b%32])
	}
	return string(id)
}

// IDTime returns the time that an id was made for, in UTC, to the microsecond.
func IDTime(id string) (time.Time, error) {
	if len(id) != idLength || strings.Trim(id, idDigits) != "" {
		return time.Time{}, fmt.Errorf("%.300q is not a file's id: %w", id, fs.ErrInvalid)
	}
	micros, err := strconv.ParseInt(id[:idTimeLength], 32, 64)
	return time.UnixMicro(micros).UTC(), err
}
