// Package awx runs jobs on AWX or Ansible Automation Platform.
package awx

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/config/secretfile"
	"github.com/metalbus/metalbus/internal/control/lease"
	"github.com/metalbus/metalbus/pkg/api"
)

// Settings say where AWX is.
type Settings struct {
	// URL has no path.
	URL string `json:"url"`
	// BasePath is /api/v2/ by default, and /api/controller/v2/ behind AAP's gateway.
	BasePath string `json:"basePath,omitempty"`
	// TokenFile is read for each request, so the token can be changed.
	TokenFile string `json:"tokenFile,omitempty"`
	TokenEnv  string `json:"tokenEnv,omitempty"`
	CAFile    string `json:"caFile,omitempty"`
	// Timeout bounds one request. It is 30 s by default.
	Timeout api.Duration `json:"timeout,omitempty"`
}

// Runner implements jobs.Runner. A job's id is its path, such as jobs/42.
type Runner struct {
	settings Settings
	base     *url.URL
	http     *http.Client
}

// New checks the settings. It contacts nothing.
func New(s Settings, _ *zap.Logger) (*Runner, error) {
	base, err := url.Parse(s.URL)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || strings.Trim(base.Path, "/") != "" {
		return nil, errors.New("url: must be like https://awx.example.com, without credentials; a path goes in basePath")
	}
	if (s.TokenFile == "") == (s.TokenEnv == "") {
		return nil, errors.New("tokenFile: give either that or tokenEnv")
	}
	if s.CAFile != "" && base.Scheme != "https" {
		return nil, errors.New("caFile: has no use without https in url")
	}
	if s.Timeout < 0 {
		return nil, errors.New("timeout: must not be negative")
	}
	transport, err := secretfile.Transport(s.CAFile)
	if err != nil {
		return nil, err
	}
	return &Runner{settings: s, base: base.JoinPath(cmp.Or(s.BasePath, "/api/v2/")), http: &http.Client{
		Transport: lease.Guard(transport), Timeout: cmp.Or(time.Duration(s.Timeout), 30*time.Second),
		// A redirect would turn a launch into a GET, which succeeds.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// refusal is an answer other than success.
type refusal struct {
	request string
	code    int
	// body is empty unless it is JSON, as AWX's own answers are and a proxy's are not.
	body string
}

func (e *refusal) Error() string {
	return fmt.Sprintf("AWX answered %s with %d %s %.500s", e.request, e.code, http.StatusText(e.code), e.body)
}

// says reports whether AWX itself gave that code.
func says(err error, code int) bool {
	var r *refusal
	return errors.As(err, &r) && r.code == code && r.body != ""
}

const maxAnswer = 64 << 20

// call posts in, unless it is nil.
func (r *Runner) call(ctx context.Context, path string, query url.Values, in, out any) error {
	token, err := secretfile.Read("token", r.settings.TokenFile, r.settings.TokenEnv)
	if err != nil {
		return err
	}
	method, body := http.MethodGet, []byte(nil)
	if in != nil {
		method = http.MethodPost
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	target := r.base.JoinPath(path + "/")
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json"}}
	response, err := r.http.Do(request)
	if err != nil {
		return fmt.Errorf("reach AWX: %w", err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode >= http.StatusMultipleChoices {
		if !json.Valid(answer) {
			answer = nil
		}
		return &refusal{request: method + " " + target.Path, code: response.StatusCode, body: string(answer)}
	}
	if err == nil && out != nil {
		err = json.Unmarshal(answer, out)
	}
	if err != nil {
		return fmt.Errorf("read AWX's answer to %s %s: %w", method, target.Path, err)
	}
	return nil
}

// list goes by page number: behind a gateway, the path in `next` may not be ours.
func list[T any](ctx context.Context, r *Runner, path string, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query.Set("page_size", "200")
		for number, more := 1, true; more; number++ {
			var page struct {
				Next    string `json:"next"`
				Results []T    `json:"results"`
			}
			query.Set("page", strconv.Itoa(number))
			if err := r.call(ctx, path, query, nil, &page); err != nil {
				yield(*new(T), err)
				return
			}
			for _, row := range page.Results {
				if !yield(row, nil) {
					return
				}
			}
			more = page.Next != "" && len(page.Results) > 0
		}
	}
}
