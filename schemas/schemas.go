// Package schemas holds the JSON Schemas of Metalbus's kinds, events and
// queries, and its AsyncAPI and OpenAPI documents, all generated from the Go types.
package schemas

import "embed"

//go:generate go run ../cmd/schemagen

// FS holds asyncapi.json, openapi.json and the folders kinds, events and queries.
//
//go:embed asyncapi.json openapi.json kinds events queries
var FS embed.FS
