(define (domain rooms)
  (:predicates (in ?room) (door ?from ?to))

  (:action go
    :parameters (?from ?to)
    :precondition (and (in ?from) (door ?from ?to))
    :effect (and (in ?to) (not (in ?from)))))
