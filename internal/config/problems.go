package config

import (
	"errors"
	"net/url"
)

// Problems collects what is wrong with a driver's settings, so that one error names it all.
type Problems []error

// Refuse adds problem if bad.
func (p *Problems) Refuse(bad bool, problem string) {
	if bad {
		*p = append(*p, errors.New(problem))
	}
}

// CheckURL judges the setting url of a driver that logs in with a username.
func (p *Problems) CheckURL(address, example string) {
	u, err := url.Parse(address)
	p.Refuse(err != nil || u.Host == "" || u.RawQuery != "" || u.Fragment != "" || u.Scheme != "http" && u.Scheme != "https",
		"url: must look like "+example)
	p.Refuse(err == nil && u.User != nil, "url: must hold no credentials; use username and passwordFile")
}
