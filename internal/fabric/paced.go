package fabric

import "time"

// PacedLeaseReader is a LeaseReader whose reads are costly.
type PacedLeaseReader interface {
	LeaseReader
	// LeaseInterval is the least pause between ip-discovery's reads.
	LeaseInterval() time.Duration
}
