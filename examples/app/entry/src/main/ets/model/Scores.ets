export interface Guess {
  digit: number;
  probability: number;
}

export function bestGuess(scores: Float32Array): Guess {
  const best = Math.max(...Array.from(scores));
  const total = scores.reduce((sum, score) => sum + Math.exp(score - best), 0);
  return { digit: scores.indexOf(best), probability: 1 / total };
}
