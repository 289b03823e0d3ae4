package flowfile

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const durationTerm = `([0-9]+(?:\.[0-9]+)?) *(ns|us|µs|ms|s|m|h|d|w) *`

var (
	durationForm  = regexp.MustCompile(`^(?:` + durationTerm + `)+$`)
	durationTerms = regexp.MustCompile(durationTerm)
)

// ParseDuration reads a length of time such as 90s, 1h30m, 7d or 2w. A day is 24 hours.
func ParseDuration(s string) (time.Duration, error) {
	if s = strings.TrimSpace(s); s == "0" {
		return 0, nil
	}
	if !durationForm.MatchString(s) {
		return 0, fmt.Errorf("bad duration %.100q: write a number and a unit (ms, s, m, h, d or w), such as 90s or 1h30m", s)
	}
	var total time.Duration
	for _, term := range durationTerms.FindAllStringSubmatch(s, -1) {
		unit, factor := term[2], time.Duration(1)
		switch unit {
		case "d":
			unit, factor = "h", 24
		case "w":
			unit, factor = "h", 7*24
		}
		part, err := time.ParseDuration(term[1] + unit)
		if err != nil || part > (math.MaxInt64-total)/factor {
			return 0, fmt.Errorf("bad duration %.100q: it is too long", s)
		}
		total += part * factor
	}
	return total, nil
}
