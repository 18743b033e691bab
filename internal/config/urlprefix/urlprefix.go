// Package urlprefix decides whether a URL lies under a prefix, however the
// program that fetches it and the server that answers may read it.
package urlprefix

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// Any, in place of a prefix, allows every URL.
const Any = "*"

var defaultPorts = map[string]string{"http": "80", "https": "443", "oci": "443"}

// place is a URL with one meaning.
type place struct {
	scheme, host, port string
	// path is as written, with its escapes.
	path string
}

func unprintable(c rune) bool { return c < ' ' || c > '~' }

func parse(text string) (place, bool) {
	u, err := url.Parse(text)
	if err != nil || u.User != nil || u.Hostname() == "" || defaultPorts[u.Scheme] == "" || strings.ContainsAny(text, ` \#`) {
		return place{}, false
	}
	// After one decoding, nothing may be left that a second could turn into a
	// dot or a slash, and no segment that some server would take for "..".
	if strings.ContainsFunc(text+u.Host+u.Path, unprintable) || strings.ContainsAny(u.Host+u.Path, `%\;?#`) ||
		strings.Count(u.Path, "/") != strings.Count(u.EscapedPath(), "/") {
		return place{}, false
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if segment != "" && strings.Trim(segment, ". ") == "" {
			return place{}, false
		}
	}
	return place{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPorts[u.Scheme]), u.EscapedPath()}, true
}

// Check refuses text that cannot be a prefix. It never repeats the text.
func Check(prefix string) error {
	if _, ok := parse(prefix); prefix != Any && (!ok || strings.ContainsAny(prefix, "?*")) {
		return errors.New(`must be an http, https or oci URL such as https://images.example/public/, with no credentials, query, wildcard or dot segment, or "*" alone for any URL`)
	}
	return nil
}

// Allows reports whether text has the scheme, host and port of one of the
// prefixes, and a path that begins with whole segments of that one's.
func Allows(prefixes []string, text string) bool {
	if slices.Contains(prefixes, Any) {
		return true
	}
	target, ok := parse(text)
	return ok && slices.ContainsFunc(prefixes, func(text string) bool {
		prefix, ok := parse(text)
		rest, under := strings.CutPrefix(target.path, strings.TrimSuffix(prefix.path, "/"))
		if prefix.path = target.path; !ok || !under || prefix != target {
			return false
		}
		// A tag or a digest follows a repository's name.
		return rest == "" || rest[0] == '/' || target.scheme == "oci" && !strings.HasSuffix(text, "/") && strings.ContainsAny(rest[:1], ":@")
	})
}
