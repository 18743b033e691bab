package audit

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/metalbus/metalbus/events"
)

const (
	missing      = "entries %d to %d are missing"
	mostProblems = 20
	// stretchBytes is how much of the trail one query reads.
	stretchBytes = 32 << 20
)

// Chain is a check of the trail that has come as far as the message Seq.
type Chain struct {
	events.Verification
	Seq uint64
	// Expired is the last entry that the trail itself says has expired.
	Expired uint64
	// Gaps has the last missing entry of each problem that is a gap.
	Gaps map[string]uint64
	// Expect is a hash that is still to be met.
	Expect string
	anchor Head
}

func (c *Chain) report(format string, args ...any) {
	if len(c.Problems) < mostProblems {
		c.Problems = append(c.Problems, fmt.Sprintf(format, args...))
	}
}

func (c *Chain) gap(through uint64) {
	if len(c.Problems) >= mostProblems {
		return
	}
	if c.Gaps == nil {
		c.Gaps = map[string]uint64{}
	}
	c.report(missing, c.Last+1, through)
	c.Gaps[c.Problems[len(c.Problems)-1]] = through
}

// Follow checks the next message. After a fault it goes on from what it found.
func (c *Chain) Follow(b Batch) {
	for line := range b.Lines() {
		number, at := numberOf(line), bytes.LastIndex(line, []byte(hashMember))
		if number == 0 || at < 0 {
			c.report("what follows entry %d cannot be read", c.Last)
			continue
		}
		if c.Last == 0 {
			c.First, c.Last, c.Hash = number, number-1, b.previous
		}
		hash := string(bytes.TrimSuffix(line[at+len(hashMember):], []byte("\"}\n")))
		switch {
		case number > c.Last+1:
			c.gap(number - 1)
		case number <= c.Last:
			c.report("entry %d comes after entry %d", number, c.Last)
		case hash != hashOf(c.Hash, line[:at]):
			c.report("entry %d, or the one before it, was changed", number)
		case number == c.anchor.Number && hash != c.anchor.Hash:
			c.report("entry %d is not the one that the event log remembers, so the chain was written anew", number)
		}
		if c.Last, c.Hash = number, hash; hash == c.Expect {
			c.Expect = ""
		}
		if TypeOf(line) == events.AuditExpired {
			if e := Decode(line); e != nil {
				c.Expired = max(c.Expired, e.Through)
				// An expiry may have overtaken this check, or the backup that it reads.
				c.Problems = slices.DeleteFunc(c.Problems, func(problem string) bool { return c.Gaps[problem] != 0 && c.Gaps[problem] <= c.Expired })
			}
		}
	}
	if c.Seq = b.Seq; b.Head.Number != c.Last || b.Head.Hash != c.Hash {
		c.report("the message that ends with entry %d was changed", c.Last)
	}
}

// Check has c follow the trail to its end, and then gives all that is wrong.
// visit is shown each message. If it gives ErrEnough, the result is nil.
func (t *Trail) Check(ctx context.Context, c *Chain, visit func(Batch) error) (*events.Verification, error) {
	// What the trail must reach is read first, since it grows meanwhile.
	c.anchor = t.anchor()
	info, err := t.info(ctx)
	if err != nil {
		return nil, err
	}
	var stopped error
	err = t.Read(ctx, c.Seq, func(b Batch) error {
		c.Follow(b)
		stopped = visit(b)
		return stopped
	})
	if err != nil || stopped != nil {
		return nil, err
	}
	whole := *c
	whole.Problems = append([]string{}, c.Problems...)
	if c.First > c.Expired+1 {
		whole.report("entries %d to %d are missing, and had not expired", c.Expired+1, c.First-1)
	}
	if c.anchor.Number > c.Last {
		whole.report(missing, c.Last+1, c.anchor.Number)
	} else if info.State.LastSeq > c.Seq {
		whole.report("the entries after %d are missing", c.Last)
	}
	if c.Expect != "" {
		whole.report("no entry has the hash %s: it has expired, or the chain was cut short or written anew", c.Expect)
	}
	return &whole.Verification, nil
}

// Verify is Check for one stretch of the trail.
func (t *Trail) Verify(ctx context.Context, c *Chain) (*events.Verification, error) {
	read := 0
	return t.Check(ctx, c, func(b Batch) error {
		if read += len(b.data); read > stretchBytes {
			return ErrEnough
		}
		return nil
	})
}
