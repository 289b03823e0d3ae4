package pattern

import (
	"cmp"
	"slices"
	"unicode"
)

// Overlap returns a name that matches both patterns, if there is one. It errs on the side
// of an overlap where a combining mark would merge with the letter that is put before it.
func Overlap(a, b *Pattern) (example string, ok bool) {
	type position struct{ i, j int }
	visited := map[position]bool{}
	var search func(i, j int, name []rune) bool
	search = func(i, j int, name []rune) bool {
		if visited[position{i, j}] {
			return false
		}
		visited[position{i, j}] = true
		x, y := a.tokens[i:], b.tokens[j:]
		if len(x) == 0 && len(y) == 0 {
			example = cmp.Or(string(name), "x") // Only stars match the empty name, and they match any.
			return true
		}
		if startsWithRun(x) && search(i+1, j, name) || startsWithRun(y) && search(i, j+1, name) {
			return true
		}
		if len(x) == 0 || len(y) == 0 || x[0] >= 0 && y[0] >= 0 && x[0] != y[0] {
			return false
		}
		return search(i+advance(x[0]), j+advance(y[0]), append(slices.Clip(name), spell(max(x[0], y[0]))))
	}
	ok = search(0, 0, nil)
	return example, ok
}

func startsWithRun(tokens []rune) bool { return len(tokens) > 0 && tokens[0] == anyRun }

func advance(token rune) int {
	if token == anyRun {
		return 0
	}
	return 1
}

func spell(token rune) rune {
	if token < 0 {
		return 'x'
	}
	if lower := unicode.ToLower(token); foldRune(lower) == token {
		return lower
	}
	return token
}

// Distance is the number of characters of name that must change for it to match.
func (p *Pattern) Distance(name string) int {
	letters := []rune(Fold(name))
	row := make([]int, len(letters)+1)
	for j := range row {
		row[j] = j
	}
	for _, token := range p.tokens {
		diagonal := row[0]
		row[0] += advance(token)
		for j, letter := range letters {
			above := row[j+1]
			switch token {
			case anyRun:
				row[j+1] = min(above, row[j])
			case anyOne, letter:
				row[j+1] = min(diagonal, above+1, row[j]+1)
			default:
				row[j+1] = min(diagonal, above, row[j]) + 1
			}
			diagonal = above
		}
	}
	return row[len(letters)]
}
