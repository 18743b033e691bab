package ovsdb

import (
	"crypto/sha256"
	"fmt"
)

// Op is one operation of a transaction.
type Op map[string]any

// Columns are values by the names of their columns.
type Columns map[string]any

// Conditions select the rows that meet them all. Each is a column, a function and a value.
type Conditions [][3]any

// EveryRow selects a whole table.
var EveryRow = Conditions{}

// Where selects the rows in which a column has a value.
func Where(column string, value any) Conditions { return Conditions{{column, "==", value}} }

// Including selects the rows in which a column has all the members of a Set or a Map.
func Including(column string, value any) Conditions { return Conditions{{column, "includes", value}} }

// Select reads some columns.
func Select(table string, where Conditions, columns ...string) Op {
	return Op{"op": "select", "table": table, "where": where, "columns": columns}
}

// Insert adds a row, to which the rest of the transaction can refer as Named(name).
// A name has letters, digits and underscores, and starts with no digit.
func Insert(table, name string, row Columns) Op {
	return Op{"op": "insert", "table": table, "uuid-name": name, "row": row}
}

// Update sets some columns.
func Update(table string, where Conditions, row Columns) Op {
	return Op{"op": "update", "table": table, "where": where, "row": row}
}

// Mutate changes one column with a mutator such as insert, delete or +=.
func Mutate(table string, where Conditions, column, mutator string, value any) Op {
	return Op{"op": "mutate", "table": table, "where": where, "mutations": [][3]any{{column, mutator, value}}}
}

// Delete removes rows.
func Delete(table string, where Conditions) Op {
	return Op{"op": "delete", "table": table, "where": where}
}

// Unchanged fails the transaction with ErrChanged unless a row still has this _version.
func Unchanged(table string, id, version UUID) Op {
	return Op{
		"op": "wait", "timeout": 0, "table": table, "where": Where("_uuid", id),
		"columns": []string{"_version"}, "until": "==", "rows": []Columns{{"_version": version}},
	}
}

// Absent fails the transaction with ErrChanged if any row meets the conditions.
func Absent(table string, where Conditions) Op {
	return Op{"op": "wait", "timeout": 0, "table": table, "where": where, "columns": []string{"_uuid"}, "until": "==", "rows": []Columns{}}
}

// AwaitChange holds the transaction until a column of a table's only row has another value.
func AwaitChange(table, column string, value any) Op {
	return Op{"op": "wait", "table": table, "where": EveryRow, "columns": []string{column}, "until": "!=", "rows": []Columns{{column: value}}}
}

// Steal takes the lock of a thing from whichever session has it, and returns an
// operation that fails once it has been taken again. With that in each write, a call
// that gave up with its write still on the way cannot undo a later one.
func (c *Conn) Steal(thing string) (stillHeld Op, err error) {
	lock := fmt.Sprintf("metalbus_%x", sha256.Sum256([]byte(thing)))
	return Op{"op": "assert", "lock": lock}, c.Call("steal", []any{lock}, new(any))
}
