package flat

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

const (
	// settleTime lies between two reads that must agree.
	settleTime = 20 * time.Millisecond
	maxReads   = 100
)

// Leases lists the leases that have not expired, in the order of their expiry.
// A MAC may have several: dnsmasq tells clients apart by their identifier too.
// Mark holds the expiry, so it never changes for an infinite lease.
func (d *Driver) Leases(ctx context.Context) ([]fabric.Lease, error) {
	text, err := readSettled(ctx, func() ([]byte, error) { return os.ReadFile(d.leaseFile) })
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	}
	if err == nil {
		err = checkFormat(string(text))
	}
	if err != nil {
		return nil, fmt.Errorf("read %s (leaseFile must be dnsmasq's dhcp-leasefile): %w", d.leaseFile, err)
	}
	return parseLeases(string(text), time.Now()), nil
}

// readSettled reads until it gets the same twice. dnsmasq empties the file and
// writes it again in place, and an old lease that one look missed would pass
// for a new one in the next.
func readSettled(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var last *[]byte
	return backoff.Retry(ctx, func() ([]byte, error) {
		text, err := read()
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		if last != nil && bytes.Equal(text, *last) {
			return text, nil
		}
		last = &text
		return nil, errors.New("the file keeps changing")
	}, backoff.WithBackOff(backoff.NewConstantBackOff(settleTime)), backoff.WithMaxTries(maxReads))
}

// parseLeases reads lines of "EXPIRY MAC ADDRESS HOSTNAME CLIENT-ID", and passes
// over the rest: DHCPv6's, other hardware's, and one cut short.
func parseLeases(text string, now time.Time) []fabric.Lease {
	type entry struct {
		fabric.Lease
		expiry int64
	}
	var entries []entry
	firmware := map[string]bool{}
	for line := range strings.FieldsFuncSeq(text, isLineEnd) {
		fields := strings.Fields(line)
		// Newer versions can add "vendorclass ADDRESS HEX".
		if len(fields) == 3 && fields[0] == "vendorclass" {
			class, _ := hex.DecodeString(strings.ReplaceAll(fields[2], ":", ""))
			firmware[fields[1]] = fabric.IsFirmwareClass(string(class))
		}
		// Only a field after it shows that the address is whole.
		if len(fields) < 4 {
			continue
		}
		expiry, expiryErr := strconv.ParseInt(fields[0], 10, 64)
		mac, macErr := net.ParseMAC(fields[1])
		if expiry == 0 {
			expiry = math.MaxInt64
		}
		if expiryErr == nil && macErr == nil && expiry > now.Unix() {
			lease := fabric.Lease{MAC: mac.String(), Address: fields[2], Mark: fields[0] + " " + fields[2]}
			entries = append(entries, entry{lease, expiry})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.expiry, b.expiry) })
	var leases []fabric.Lease
	for _, e := range entries {
		e.Firmware = firmware[e.Address]
		leases = append(leases, e.Lease)
	}
	return leases
}

func isLineEnd(r rune) bool { return r == '\n' || r == '\r' }
