package claims

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/store/eventlog/logtest"
)

func TestFreedItemOfAFullRangeIsFoundWithoutASearch(t *testing.T) {
	log := logtest.New(t).Log
	book, reader, looks := Open(t.Context(), log, func(Claim) {}), log.NewReader(func() {}), 0
	numbers := Range{Size: 50, Item: func(i int) string { looks++; return strconv.Itoa(i) }, Skip: func(string) bool { return false }}
	take := func(holder string) error {
		return book.TakeAny(t.Context(), reader, Claim{Of: Party{UID: "numbers"}, Holder: Party{UID: holder}}, numbers)
	}
	for n := range numbers.Size {
		require.NoError(t, take(strconv.Itoa(n)))
	}
	require.ErrorIs(t, take("late"), ErrFull)
	for _, item := range []string{"49", "30", "29"} {
		require.NoError(t, book.Release(t.Context(), book.HeldBy(item)...))
		require.NoError(t, take("after-"+item))
		assert.Equal(t, item, book.HeldBy("after-" + item)[0].Item)
	}
	assert.Equal(t, numbers.Size, looks)
}
