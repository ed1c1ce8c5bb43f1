package sqlpool

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// hookError is a failure of InitSQL or OnConnect.
type hookError struct {
	hook string
	err  error
}

func (e hookError) Error() string { return "sqlpool: " + e.hook + ": " + e.err.Error() }
func (e hookError) Unwrap() error { return e.err }

var (
	passwordInDSN = regexp.MustCompile(`(?i)(://[^:/@\s]*:)\S*(@)|(password=)('[^']*'|\S*)`)
	// In a name that cannot be parsed, there is no telling where the password ends.
	malformedDSN = regexp.MustCompile("cannot parse `|in connection info string")
)

// dialErrorText is for the pool's own messages. Drivers quote the data source name, and servers the values of a
// statement that they refuse.
func dialErrorText(err error) string {
	text := err.Error()
	if malformed, ok := errors.AsType[*url.Error](err); ok && malformed.Op == "parse" {
		return "the data source name is not a valid URL"
	}
	if malformedDSN.MatchString(text) {
		return "the driver cannot parse the data source name"
	}
	if _, ok := errors.AsType[hookError](err); ok {
		if quote := strings.IndexAny(text, `'"`); quote >= 0 {
			text = text[:quote] + "…"
		}
	}
	return passwordInDSN.ReplaceAllString(text, "${1}${3}xxxxx${2}")
}
