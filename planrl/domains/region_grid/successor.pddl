; A region is a column and a row, so a problem needs one fact per row. North is towards row 0.
(define (domain region-grid-successor)
  (:requirements :strips)
  (:predicates (x ?n) (y ?n) (successor ?n ?next))

  (:action north
    :parameters (?from ?to)
    :precondition (and (y ?from) (successor ?to ?from))
    :effect (and (y ?to) (not (y ?from))))

  (:action east
    :parameters (?from ?to)
    :precondition (and (x ?from) (successor ?from ?to))
    :effect (and (x ?to) (not (x ?from))))

  (:action south
    :parameters (?from ?to)
    :precondition (and (y ?from) (successor ?from ?to))
    :effect (and (y ?to) (not (y ?from))))

  (:action west
    :parameters (?from ?to)
    :precondition (and (x ?from) (successor ?to ?from))
    :effect (and (x ?to) (not (x ?from)))))
