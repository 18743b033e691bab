// Package account derives an installation's keys from one secret, and signs its NATS accounts and their users.
package account

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nkeys"

	"github.com/metalbus/metalbus/internal/config"
	"github.com/metalbus/metalbus/internal/config/secretfile"
)

const secretSize = 32

// Keys derives every key of an installation from one secret, so processes
// agree on a tenant's account without storing or exchanging anything.
type Keys struct{ secret []byte }

// CreateKeys writes a new secret. It refuses to replace one.
func CreateKeys(path string) (*Keys, error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(fmt.Errorf("%s exists, and replacing it would make its store unreadable", path), err)
	}
	k := &Keys{secret: make([]byte, secretSize)}
	rand.Read(k.secret)
	if err := renameio.WriteFile(path, []byte(hex.EncodeToString(k.secret)+"\n"), 0o600); err != nil {
		return nil, fmt.Errorf("write the key: %w", err)
	}
	return k, nil
}

// KeysOf reads the configured key. It gives nil if there is none.
func KeysOf(c config.NATS) (*Keys, error) {
	if !c.HasKey() {
		return nil, nil
	}
	text, err := secretfile.Read("nats.key", c.KeyFile, c.KeyEnv)
	if err != nil {
		return nil, err
	}
	secret, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(secret) != secretSize {
		return nil, fmt.Errorf("%s must hold %d hex digits, as `metalbus init` writes them", KeyPlace(c), 2*secretSize)
	}
	return &Keys{secret: secret}, nil
}

// KeyPlace says, for an error, where the configuration has the key.
func KeyPlace(c config.NATS) string {
	if c.KeyEnv != "" {
		return "the variable of nats.keyEnv"
	}
	return "nats.keyFile " + c.KeyFile
}

// The purposes given to derive are part of the stored format.
func (k *Keys) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k.secret)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// identity is a key pair and its public key.
type identity struct {
	nkeys.KeyPair
	id string
}

func (k *Keys) identity(role nkeys.PrefixByte, purpose string) identity {
	// Neither call can fail with a known role and a seed of 32 bytes.
	pair, _ := nkeys.FromRawSeed(role, k.derive(purpose))
	id, _ := pair.PublicKey()
	return identity{KeyPair: pair, id: id}
}

func (k *Keys) operator() identity { return k.identity(nkeys.PrefixByteOperator, "operator") }
func (k *Keys) system() identity   { return k.identity(nkeys.PrefixByteAccount, "system") }
func (k *Keys) services() identity { return k.identity(nkeys.PrefixByteAccount, "services") }

// OperatorID names the installation, and tells nothing of its secret.
func (k *Keys) OperatorID() string { return k.operator().id }

// ShortID tells one key from another in a file's name or a message.
func (k *Keys) ShortID() string { return hex.EncodeToString(k.derive("id")[:4]) }

// ServicesID names the account that holds the streams.
func (k *Keys) ServicesID() string { return k.services().id }

// StoreKey is what the server encrypts its files with.
func (k *Keys) StoreKey() string { return hex.EncodeToString(k.derive("store")) }

// BackupPassphrase is what the installation's backups are encrypted with.
func (k *Keys) BackupPassphrase() string { return hex.EncodeToString(k.derive("backup")) }
