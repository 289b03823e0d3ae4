package httpcall

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

var hostPart = regexp.MustCompile(`^[\p{L}\p{N}._:\[\]-]+$`)

// CheckURL reports why address cannot be requested. The error does not quote it, as it may hold a secret.
func CheckURL(address string) error {
	parsed, err := url.Parse(escapeLiterals(address))
	if err != nil {
		return errors.New("the URL is not well formed; check its host, its port and any % in it")
	}
	if parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return errors.New("the URL must start with http:// or https:// and a host")
	}
	return nil
}

var needsEscaping = regexp.MustCompile("[ \"<>\\\\^`{|}[:^ascii:]]+")

// escapeLiterals encodes the characters that no URL can hold. Go would send them raw in
// a query, and for one in a path it would encode the path anew, which turns %2F into /.
func escapeLiterals(address string) string {
	return needsEscaping.ReplaceAllStringFunc(strings.TrimSpace(address), url.PathEscape)
}

// Escaper returns a function that escapes a value for its place in a URL, given
// the text before it. A value at the very start is the URL's base, and is left as it is.
// hasUser says that the URL's own text has an @ after its user and password.
func Escaper(hasUser bool) func(before, value string) (string, error) {
	return func(before, value string) (string, error) {
		_, rest, _ := strings.Cut(before, "://")
		inPath := strings.Contains(rest, "/")
		switch {
		case before == "":
			return value, nil
		case strings.ContainsAny(before, "?#"), hasUser && !inPath && !strings.Contains(rest, "@"):
			return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), nil
		case !inPath && !hostPart.MatchString(value):
			return "", errors.New("it stands in the URL's host, and is not a host's name or a port")
		case !inPath:
			return value, nil
		case value == "":
			return "", errors.New("it is empty, so the URL's path would name something else")
		}
		if segment := before[strings.LastIndex(before, "/")+1:] + value; segment == "." || segment == ".." {
			return "", errors.New("it is . or .., so the URL's path would name something else")
		}
		return url.PathEscape(value), nil
	}
}
