// Package nft brings parts of an nftables table to a wanted state, in one
// transaction, without reading or touching the rest of the table.
package nft
