//go:build linux

package nft

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/metalbus/metalbus/internal/drivers/networks/netns"
)

// WatchTables calls deleted whenever a table may have been deleted, by anyone,
// until ctx ends. wait returns when it has stopped.
func WatchTables(ctx context.Context, ns *netns.Namespace, deleted func()) (wait func(), err error) {
	socket, err := netns.In(ns, func() (*netlink.Conn, error) {
		return netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	})
	if err != nil {
		return nil, fmt.Errorf("watch nftables: %w", err)
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			messages, err := socket.Receive()
			missed := errors.Is(err, unix.ENOBUFS)
			if err != nil && !missed {
				return
			}
			if missed || slices.ContainsFunc(messages, isTableDeletion) {
				deleted()
			}
		}
	}()
	return func() { <-stopped }, nil
}

func isTableDeletion(m netlink.Message) bool {
	return m.Header.Type == unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_DELTABLE
}
