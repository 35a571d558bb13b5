; A region is an object, so a problem needs four facts per region. North is towards row 0.
(define (domain region-grid-adjacency)
  (:requirements :strips :typing)
  (:types region direction)
  (:constants n e s w - direction)
  (:predicates (at ?r - region) (adjacent ?from ?to - region ?d - direction))

  (:action north
    :parameters (?from ?to - region)
    :precondition (and (at ?from) (adjacent ?from ?to n))
    :effect (and (at ?to) (not (at ?from))))

  (:action east
    :parameters (?from ?to - region)
    :precondition (and (at ?from) (adjacent ?from ?to e))
    :effect (and (at ?to) (not (at ?from))))

  (:action south
    :parameters (?from ?to - region)
    :precondition (and (at ?from) (adjacent ?from ?to s))
    :effect (and (at ?to) (not (at ?from))))

  (:action west
    :parameters (?from ?to - region)
    :precondition (and (at ?from) (adjacent ?from ?to w))
    :effect (and (at ?to) (not (at ?from)))))
