package cabling

import (
	"fmt"
	"os"
	"slices"
	"sync"
)

// resolvConf is the file that a host's programs see as /etc/resolv.conf.
type resolvConf struct {
	path string

	mu sync.Mutex
	// sources has those with a default route first.
	sources []addressing
	// inUse is true once a program has run, so that a rack of idle hosts writes no files.
	inUse bool
}

// set replaces the resolvers that came with an address.
func (c *resolvConf) set(a addressing) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources = slices.DeleteFunc(c.sources, func(old addressing) bool { return old.address == a.address })
	at := len(c.sources)
	if slices.ContainsFunc(a.routes, func(r route) bool { return r.to.Bits() == 0 }) {
		at = 0
	}
	c.sources = slices.Insert(c.sources, at, a)
	return c.write()
}

// use makes the file, if the place has one, and keeps it up to date until forget.
func (c *resolvConf) use() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inUse = c.path != ""
	return c.write()
}

func (c *resolvConf) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources, c.inUse = nil, false
}

// write keeps the file itself, since it is mounted.
func (c *resolvConf) write() error {
	if !c.inUse {
		return nil
	}
	var text []byte
	search := "search"
	for _, source := range c.sources {
		for _, server := range source.resolvers {
			text = fmt.Appendln(text, "nameserver", server)
		}
		for _, domain := range source.search {
			search += " " + domain
		}
	}
	return os.WriteFile(c.path, fmt.Appendln(text, search), 0o644)
}
