package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func ask(method, target string, header http.Header) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	request.Header = header
	Handler().ServeHTTP(answer, request)
	return answer
}

func TestEveryFileHasATypeAndThePolicyAndNamesNoOtherOrigin(t *testing.T) {
	targets := []string{"/"}
	require.NoError(t, fs.WalkDir(embedded, "web", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			targets = append(targets, strings.TrimPrefix(name, "web"))
		}
		return err
	}))
	require.Contains(t, targets, "/main.js")
	for _, target := range targets {
		answer := ask(http.MethodGet, target, nil)
		require.Equal(t, http.StatusOK, answer.Code, target)
		assert.NotEmpty(t, answer.Header().Get("Content-Type"), target)
		assert.Contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'none'", target)
		assert.NotRegexp(t, `https?://`, strings.Replace(answer.Body.String(), `xmlns="http://www.w3.org/2000/svg"`, "", 1), target)
		again := ask(http.MethodGet, target, http.Header{"If-None-Match": {answer.Header().Get("ETag")}})
		assert.Equal(t, http.StatusNotModified, again.Code, target)
	}
}

func TestOnlyFilesAreServedAndOnlyToReaders(t *testing.T) {
	for _, target := range []string{"/pages", "/pages/", "/absent.js", "/../tsconfig.json"} {
		assert.Equal(t, http.StatusNotFound, ask(http.MethodGet, target, nil).Code, target)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, ask(http.MethodPost, "/", nil).Code)
}
