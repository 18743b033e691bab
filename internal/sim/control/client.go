package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/metalbus/metalbus/internal/sim/hardware"
	"github.com/metalbus/metalbus/internal/sim/store"
)

const callTimeout = time.Minute

// ErrUnreachable is a rack that does not run, or has stopped answering.
var ErrUnreachable = errors.New("the simulated rack does not answer")

// Refusal is the rack's answer to a call that it will not carry out.
type Refusal struct {
	Status int
	Text   string
}

func (r *Refusal) Error() string { return r.Text }

// Client talks to one rack.
type Client struct {
	url  string
	http *http.Client
}

// NewClient makes a client for the rack at url. It contacts nothing.
func NewClient(url string) *Client {
	transport := &http.Transport{MaxConnsPerHost: 32, MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute}
	return &Client{url: strings.TrimRight(url, "/"), http: &http.Client{Transport: transport}}
}

// Do makes the call.
func (call Call[In, Out]) Do(ctx context.Context, c *Client, in In) (out Out, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := c.post(ctx, string(call), in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return out, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return out, json.Unmarshal(data, &out)
}

// FollowLeases calls opened once the rack has answered, and then each, until
// the stream or ctx ends.
func (c *Client) FollowLeases(ctx context.Context, opened func(), each func(hardware.HostLeases)) error {
	body, err := c.post(ctx, LeasesPath, None{})
	if err != nil {
		return err
	}
	defer body.Close()
	opened()
	for decoder := json.NewDecoder(body); ; {
		var leases hardware.HostLeases
		if err := decoder.Decode(&leases); err != nil {
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		each(leases)
	}
}

func (c *Client) post(ctx context.Context, path string, in any) (io.ReadCloser, error) {
	data, err := jsonv2.Marshal(in, store.Encoding)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
	return nil, &Refusal{Status: response.StatusCode, Text: strings.TrimSpace(string(text))}
}
