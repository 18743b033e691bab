package ovs

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/metalbus/metalbus/internal/drivers/switches/ovsdb"
)

// OpenFlow 1.4 is the first version with bundles, which are transactions.
const (
	openFlowName    = "OpenFlow14"
	openFlowVersion = 5
	patience        = time.Minute
)

// The types of messages.
const (
	hello           = 0
	refusal         = 1
	echoRequest     = 2
	echoReply       = 3
	featuresRequest = 5
	featuresReply   = 6
	setConfig       = 9
	flowMod         = 14
	barrierRequest  = 20
	barrierReply    = 21
	bundleControl   = 33
	bundleAdd       = 34
)

// rulePriority puts the rules ahead of the site's. They only drop, so the rest of the
// frames go on to those.
const rulePriority = 65000

func message(kind byte, body ...[]byte) []byte {
	content := slices.Concat(body...)
	return slices.Concat([]byte{openFlowVersion, kind}, be16(8+len(content)), be32(0), content)
}

// dropRule adds a rule to the first table. Having no instructions, it drops.
func dropRule(cookie uint64, m match) []byte { return changeRules(0, cookie, m) }

// deleteRules removes all that have a cookie.
func deleteRules(cookie uint64) []byte { return changeRules(3, cookie, nil) }

func changeRules(command byte, cookie uint64, m match) []byte {
	const anything = -1
	table, timeouts, flagsAndImportance := byte(0), be32(0), be32(0)
	return message(flowMod, be64(cookie), be64(^uint64(0)), []byte{table, command}, timeouts, be16(rulePriority),
		be32(anything), be32(anything), be32(anything), flagsAndImportance, // the buffer, the port and the group
		be16(1), be16(4+len(m)), m, make([]byte, -(4+len(m))&7))
}

// commit makes all the changes or none, and returns once they are in force. It first
// checks that the bridge is the one with datapathID: port numbers mean nothing elsewhere.
func commit(ctx context.Context, server ovsdb.Address, datapathID string, changes [][]byte) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	socket, err := server.Dial(ctx)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	features, err := exchange(socket, featuresReply, message(hello), message(featuresRequest))
	if err != nil {
		return err
	}
	if found := fmt.Sprintf("%.8x", features); found != datapathID {
		return fmt.Errorf("it is the bridge with datapath id %s, not %q: mend the setting openflow", found, datapathID)
	}
	if len(changes) == 0 {
		return nil
	}
	// By default a first fragment's ports are hidden, so a DHCP answer in fragments would pass.
	const matchFirstFragments, atomicAndOrdered, commitRequest = 3, 3, 4
	bundle := [][]byte{message(setConfig, be16(matchFirstFragments), be16(0))}
	for _, change := range changes {
		bundle = append(bundle, message(bundleAdd, be32(1), be16(0), be16(atomicAndOrdered), change))
	}
	if _, err := exchange(socket, barrierReply, append(bundle, message(barrierRequest))...); err != nil {
		return err
	}
	_, err = exchange(socket, bundleControl, message(bundleControl, be32(1), be16(commitRequest), be16(atomicAndOrdered)))
	return err
}

// exchange sends messages, and returns the body of the first answer of a type.
func exchange(socket net.Conn, awaited byte, messages ...[]byte) ([]byte, error) {
	_, err := socket.Write(slices.Concat(messages...))
	for err == nil {
		header := make([]byte, 8)
		if _, err = io.ReadFull(socket, header); err != nil {
			break
		}
		body := make([]byte, max(int(binary.BigEndian.Uint16(header[2:]))-len(header), 0))
		switch _, err = io.ReadFull(socket, body); {
		case err != nil:
		case header[1] == awaited:
			return body, nil
		case header[1] == echoRequest:
			header[1] = echoReply
			_, err = socket.Write(append(header, body...))
		case header[1] == refusal:
			err = fmt.Errorf("the switch refuses, with type and code %.4x; its log says why", body)
		}
	}
	return nil, err
}
