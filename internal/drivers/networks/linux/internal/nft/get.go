//go:build linux

package nft

import (
	"bytes"
	"errors"

	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// The library cannot read one element of a set, nor tell a missing object from
// a failed read, so these requests are made here.

// attributes are encoded netlink attributes.
type attributes []byte

// at descends into nested attributes. It returns nil if the path is not there.
func (a attributes) at(path ...uint16) attributes {
	if len(path) == 0 {
		return a
	}
	decoder, err := netlink.NewAttributeDecoder(a)
	for err == nil && decoder.Next() {
		if decoder.Type() == path[0] {
			return attributes(decoder.Bytes()).at(path[1:]...)
		}
	}
	return nil
}

// holds reports whether these attributes of an element say the same as e.
func (a attributes) holds(e Element) bool {
	comment, _ := userdata.GetString(a.at(unix.NFTA_SET_ELEM_USERDATA), userdata.NFTNL_UDATA_SET_ELEM_COMMENT)
	data := a.at(unix.NFTA_SET_ELEM_DATA)
	return comment == e.Comment &&
		bytes.Equal(data.at(unix.NFTA_DATA_VALUE), e.Value) &&
		unix.ByteSliceToString(data.at(unix.NFTA_DATA_VERDICT, unix.NFTA_VERDICT_CHAIN)) == e.Jump
}

type attribute func(*netlink.AttributeEncoder) error

func text(kind uint16, value string) attribute {
	return func(e *netlink.AttributeEncoder) error { e.String(kind, value); return nil }
}

func nested(kind uint16, inner attribute) attribute {
	return func(e *netlink.AttributeEncoder) error { e.Nested(kind, inner); return nil }
}

// get reads one object of a table, or returns nil if it is missing.
func (s *session) get(request int, t Table, identity ...attribute) (attributes, error) {
	encoder := netlink.NewAttributeEncoder()
	encoder.String(unix.NFTA_TABLE_NAME, t.Name) // the same number in every request
	for _, add := range identity {
		if err := add(encoder); err != nil {
			return nil, err
		}
	}
	body, err := encoder.Encode()
	if err != nil {
		return nil, err
	}
	header := []byte{byte(t.Family), unix.NFNETLINK_V0, 0, 0}
	answers, err := s.socket.Execute(netlink.Message{
		Header: netlink.Header{Type: netlink.HeaderType(unix.NFNL_SUBSYS_NFTABLES<<8 | request), Flags: netlink.Request},
		Data:   append(header, body...),
	})
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return answers[0].Data[len(header):], nil
}

func (s *session) getElement(t Table, e Element) (attributes, error) {
	key := func(encoder *netlink.AttributeEncoder) error { encoder.Bytes(unix.NFTA_DATA_VALUE, e.Key); return nil }
	found, err := s.get(unix.NFT_MSG_GETSETELEM, t, text(unix.NFTA_SET_ELEM_LIST_SET, e.Set),
		nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS, nested(unix.NFTA_LIST_ELEM, nested(unix.NFTA_SET_ELEM_KEY, key))))
	return found.at(unix.NFTA_SET_ELEM_LIST_ELEMENTS, unix.NFTA_LIST_ELEM), err
}
