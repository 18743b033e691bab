// Package schemas holds the JSON Schemas of Metalbus's kinds, events and
// queries, and its AsyncAPI document. They are generated from the Go types.
package schemas

import "embed"

//go:generate go run ../internal/schemagen

// FS holds asyncapi.json and the folders kinds, events and queries.
//
//go:embed asyncapi.json kinds events queries
var FS embed.FS
