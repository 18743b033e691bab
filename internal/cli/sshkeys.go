package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/metalbus/metalbus/internal/cli/manifest"
	"github.com/metalbus/metalbus/internal/config/textfile"
)

// loadKeys reads a .pub or authorized_keys file. Its errors quote nothing of
// the file, which may be a secret that was named by mistake.
func loadKeys(path string, in io.Reader) ([]string, error) {
	if path != manifest.Stdin {
		file, err := os.Open(path)
		if err != nil {
			if _, _, _, _, notKey := ssh.ParseAuthorizedKey([]byte(path)); notKey == nil || isPrivateKey(path) {
				return nil, errors.New("give the name of a file, not the key itself")
			}
			return nil, err
		}
		defer file.Close()
		in = file
	}
	text, err := textfile.Read(in, 1, "name a file of public keys")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	keys, err := parseKeys(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

func isPrivateKey(text string) bool {
	return strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, "PuTTY-User-Key-File")
}

func parseKeys(text string) (keys []string, err error) {
	switch {
	case isPrivateKey(text):
		return nil, errors.New("it holds a private key, which must stay with you: name the public one, whose file ends in .pub")
	case strings.Contains(text, "BEGIN SSH2 PUBLIC KEY"):
		return nil, errors.New("it is in the SSH2 format, as PuTTY saves it: convert it with `ssh-keygen -i -f FILE`")
	}
	// Files that were joined have a byte order mark on a later line too, and a
	// key that was copied from a web page may have no-break spaces.
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", "\u00a0", " ").Replace(text)
	for i, line := range strings.Split(lines, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		_, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
		switch {
		case err != nil:
			return nil, fmt.Errorf(`line %d is no OpenSSH public key: want each on one line, as in "ssh-ed25519 AAAA... me@laptop"`, i+1)
		case len(options) > 0:
			return nil, fmt.Errorf("line %d has options before the key's type, which are not supported: remove them", i+1)
		}
		keys = append(keys, line)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no key")
	}
	return keys, nil
}
