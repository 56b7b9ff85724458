// Package schemas embeds the JSON Schema of a protocol document and the example
// protocols, so that an installed binary has them.
package schemas

import "embed"

// ReviewProtocol is the JSON Schema of a tfp.review/v0.1 document.
//
//go:embed review-protocol.schema.json
var ReviewProtocol string

// Examples holds the example protocols, as examples/NAME.yaml.
//
//go:embed examples/*.yaml
var Examples embed.FS
